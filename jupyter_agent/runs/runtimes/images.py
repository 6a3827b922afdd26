"""Pull policies, which mean the same for every kind of container."""

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes.base import Probe, Target


def must_pull(target: Target, *, present: bool) -> bool:
    policy = target.template.pull_policy
    if policy == "never" and not present:
        raise missing_image(target)
    return policy == "always" or not present


def probe_image(target: Target, *, present: bool) -> Probe:
    if present:
        return Probe(usable=True)
    if target.template.pull_policy == "never":
        return Probe(usable=False, ready=False, reason=str(missing_image(target)))
    return Probe(usable=True, ready=False, reason=f"The first run pulls {target.template.image}.")


def missing_image(target: Target) -> UserError:
    template = target.template
    hint = "Its pull_policy is `never`: fetch or build the image yourself, or change the policy."
    return UserError(
        f"The image {template.image} of template `{target.template_id}` is not on this machine.",
        hint=hint if template.pull_policy == "never" else "The next run pulls it.",
    )


def failed_pull(target: Target, complaint: str, hint: str = "") -> UserError:
    return UserError(
        f"Could not pull {target.template.image} for template `{target.template_id}`: "
        f"{complaint.strip().rstrip('.')}.",
        hint=hint
        or "Check the image's name, the network, and that you are logged in to its registry.",
    )
