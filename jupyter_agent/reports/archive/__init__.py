"""An archive of results: a zip file that is a Process Run RO-Crate, and can be run again."""
