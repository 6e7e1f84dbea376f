"""Gradient cases for Resize."""

from support.gradients import case
from support.helpers import f32

for mode in ("nearest", "linear", "cubic"):
    case(f'Resize<mode = "{mode}">(a, , scales)', a=(1, 2, 3, 5), scales=f32([1, 1, 2, 0.75]))
case(
    'Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(a, , , sizes)',
    a=(1, 2, 3, 5),
    sizes=[1, 2, 5, 3],
)
case(
    'Resize<mode = "linear", antialias = 1, axes = [3, 2]>(a, , , sizes)',
    a=(1, 1, 7, 6),
    sizes=[2, 3],
)
case("""Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize",
        extrapolation_value = 5.0>(a, roi, , sizes)""",
     a=(4, 5), roi=f32([0.25, 0.5, 0.75, 1.5]), sizes=[3, 4])  # fmt: skip
