"""The fold templates: the tubes of cloth that are simulated for each garment part."""

from dataclasses import replace

import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ANKLE_CM, ELBOW_CM, KNEE_CM
from hf_tryon.ops.resampling import resize_image
from hf_tryon.training.shading.tube_rendering import render_tube
from hf_tryon.training.shading.tube_simulation import SIDE_LIGHT, Slack, Tube

INNER_ANGLE = -1.5  # of an armpit, the inside of an elbow, or an inseam
# The lower shoulder is at +x.
TORSO = Tube((2, 16, 36, 54, 70), (17, 17.2, 16.6, 17.8, 18), (17, 17.2, 15.8, 17.8, 18), depth_ratio=0.65)
TIGHT_TORSO = replace(
    TORSO, cloth_radii_cm=(16.8, 16.8, 15.8, 17.4, 17.8), cell_cm=0.45, thickness_cm=0.016, gravity=5e-5, friction=3e-4
)
TUCK = Tube(
    (-20, -7, 0), (17, 17, 16.7), (17, 15.5, 15.4), depth_ratio=0.65, cell_cm=0.4, thickness_cm=0.011, gravity=8e-4
)
LOOSE_TORSO = Tube(
    (2, 13, 24, 46, 72),
    (17, 17.2, 18.3, 19, 19.8),
    (17, 17.2, 16, 16, 16.5),
    depth_ratio=0.65,
    cell_cm=0.6,
    thickness_cm=0.026,
    hoop_stiffness=0.7,
    friction=2.5e-4,
    light=(-0.62, -0.25, 0.74),
    sag_ratio=0.4,
)
LOOSE_TUCK = replace(
    TUCK,
    cloth_radii_cm=(17.6, 17.9, 17.8),
    body_radii_cm=(17, 15.8, 15),
    thickness_cm=0.018,
    hoop_stiffness=0.4,
    gravity=6e-4,
    friction=3.5e-4,
    light=(-0.5, -0.35, 0.8),
)
TENSION = Slack(-0.5, 50, 25)  # the weight of the cloth, without which it crumples above the hem
SLEEVE = Tube(
    (-4, 10, 28, 46, 60),
    (6.2, 6.1, 5.6, 4.8, 3.9),
    (6, 5.4, 4.6, 3.8, 3.5),
    cell_cm=0.33,
    thickness_cm=0.018,
    hoop_stiffness=0.08,
    friction=5e-4,
    light=(-0.45, -0.35, 0.82),
)
LOOSE_SLEEVE = replace(
    SLEEVE,
    cloth_radii_cm=(6.2, 6.6, 6.4, 5.8, 4.6),
    cell_cm=0.4,
    thickness_cm=0.026,
    hoop_stiffness=0.1,
    friction=7e-4,
    light=(-0.55, -0.3, 0.78),
)
SLEEVES = [replace(tube, twist=twist) for tube in (SLEEVE, LOOSE_SLEEVE) for twist in (0.85, -0.85)]
ARMPIT = Slack(1, 8, 3, INNER_ANGLE, 0.6)
STRAIGHT_ARM = ARMPIT, Slack(0.9, ELBOW_CM, 3, INNER_ANGLE, 0.8), Slack(0.4, 49, 3)
BENT_ARM = ARMPIT, Slack(2.8, ELBOW_CM - 1, 3, INNER_ANGLE, 0.85)
LEG = Tube(
    (0, 10, 45, 94),
    (10, 9.8, 8.6, 8),
    (10, 9.2, 7, 6.4),
    (Slack(0.8, 6, 3, INNER_ANGLE, 0.7), Slack(0.9, KNEE_CM, 5, INNER_ANGLE, 0.8), Slack(0.9, ANKLE_CM - 5, 4)),
    cell_cm=0.55,
    thickness_cm=0.032,
    hoop_stiffness=0.08,
    gravity=1e-4,
    friction=2.5e-4,
    light=(-0.5, -0.3, 0.8),
)
# It is as narrow as the coordinates of a lower garment's folds.
SKIRT = Tube(
    (-12, 2, 25, 104),
    (10, 12, 14.5, 17),
    (9.6, 10, 10, 10),
    (Slack(-1, 60, 40),),
    cell_cm=0.7,
    thickness_cm=0.05,
    hoop_stiffness=1,
    friction=3.5e-4,
    light=SIDE_LIGHT,
    sag_ratio=0.7,
)
# The first half of the torsos, tucks and sleeves is fitted, and the second half is loose.
TUBES = {
    "torso": [
        replace(TORSO, twist=0.14, slack=(Slack(1.6, 40, 6, 1.1, 0.9),), gravity=3e-4),
        replace(TORSO, twist=-0.17, slack=(Slack(1.7, 36, 7, 1.3, 0.7), Slack(1.2, 16, 3, -1.2, 0.4)), gravity=4e-4),
        replace(LOOSE_TORSO, twist=0.09, slack=(TENSION, Slack(1, 40, 6, 1.4, 0.35), Slack(1, 15, 3, -1.3, 0.35))),
        replace(LOOSE_TORSO, twist=-0.06, slack=(TENSION, Slack(0.8, 38, 6, 1.4, 0.35))),
    ],
    "tight_torso": [
        replace(
            TIGHT_TORSO,
            twist=0.08,
            slack=(
                Slack(0.7, 17, 3, 1.2, 0.5),
                Slack(0.7, 17, 3, -1.2, 0.5),
                Slack(1.5, 32, 5, 1.3, 0.7),
                Slack(1.7, 41, 6, -1.2, 0.8),
            ),
        )
    ],
    "tuck": [
        replace(
            TUCK,
            twist=0.1,
            friction=4e-4,
            slack=(Slack(0.9, -2, 3), Slack(1.4, -4, 4, -1.3, 0.6), Slack(0.8, -4, 4, 1.3, 0.6)),
        ),
        replace(TUCK, twist=-0.14, friction=1.5e-4, slack=(Slack(1, -2, 3), Slack(1, -4, 4, 1.3, 0.6))),
        replace(LOOSE_TUCK, twist=0.08, slack=(Slack(-0.2, -10, 10), Slack(1.2, -3, 3, 1.3, 0.5))),
        replace(
            LOOSE_TUCK,
            twist=-0.07,
            slack=(Slack(-0.2, -10, 10), Slack(1.2, -3, 3, -1.3, 0.5), Slack(0.8, -3, 3, 1.3, 0.5)),
        ),
    ],
    "straight_sleeve": [replace(tube, slack=STRAIGHT_ARM) for tube in SLEEVES],
    "bent_sleeve": [replace(tube, slack=BENT_ARM) for tube in SLEEVES],
    "trousers": [replace(LEG, twist=twist) for twist in (-0.7, 0.5)],
    "skirt": [replace(SKIRT, twist=twist) for twist in (0.07, -0.07)],
}


def render_fold_templates() -> dict[str, Tensor]:
    """Return the templates (N, 3, H, W) for each name in `TUBES`."""
    templates = {}
    for name, tubes in TUBES.items():
        maps = [render_tube(tube, name, seed) for seed, tube in enumerate(tubes)]
        templates[name] = torch.stack([resize_image(variant, maps[0].shape[1:]) for variant in maps])
    return templates
