"""Whole catalogues: people x garments x sizes from a manifest, on this machine or on a Ray cluster."""

from hf_tryon.catalogue.job import Catalogue
from hf_tryon.catalogue.tasks import Outcome
