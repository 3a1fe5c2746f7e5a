"""Finds the values of a job's secrets in text, and takes them out."""

from crawld.masking.credential import MASK, Credential, Reach, host_in
from crawld.masking.secrets import SEALED, Secrets, map_text, mask_known

__all__ = ["MASK", "SEALED", "Credential", "Reach", "Secrets", "host_in", "map_text", "mask_known"]
