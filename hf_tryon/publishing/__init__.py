"""Publishing the models and the app: each repository is staged in a directory, and only that directory is uploaded."""

from hf_tryon.publishing.staging import Repository, stage_repositories
from hf_tryon.publishing.upload import upload_repository
