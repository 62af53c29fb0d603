"""BlazePose's landmark network in plain torch."""

from hf_tryon.models.pose.configuration_pose import BlazePoseConfig
from hf_tryon.models.pose.modeling_pose import BlazePoseModel, BlazePoseOutput
