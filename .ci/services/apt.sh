# Sourced by the scripts here. Needs root on Debian 12.

# install_packages PACKAGE...: install those that are missing; silent unless that fails.
install_packages() {
  local package log missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  log=$({
    flock 9  # Scripts call this side by side, and `apt-get update` does not wait for its lock.
    apt-get -o DPkg::Lock::Timeout=600 update &&
      DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 \
        install -y --no-install-recommends "${missing[@]}"
  } 2>&1 9</var/lib/apt) || { tail -n 20 <<<"$log" >&2; return 1; }
}
