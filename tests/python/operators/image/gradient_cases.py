"""Gradient cases for Resize, GridSample and RoiAlign."""

import itertools

from support.gradients import between, case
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

for mode, padding, aligns in itertools.product(
    ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
):
    case(
        f'GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {aligns}>(a, b)',
        a=(2, 2, 3, 4),
        b=between(-1.6, 1.6, 2, 2, 3, 2),
    )
case("GridSample(a, b)", a=(1, 2, 2, 3, 4), b=between(-1.2, 1.2, 1, 2, 1, 3, 3))

# The regions overlap, reach over the edge, and are smaller than a pixel.
REGIONS = f32([[0.5, 1, 4.25, 3.5], [-3, 0.25, 8.5, 6.5], [2, 2, 2.25, 2.5]])
for attributes in (
    "sampling_ratio = 2",
    "spatial_scale = 0.75",
    'coordinate_transformation_mode = "output_half_pixel"',
):
    case(
        f"""r = CastLike(regions, a)
        y = RoiAlign<{attributes}, output_height = 2, output_width = 3>(a, r, images)""",
        a=(2, 2, 5, 6),
        regions=REGIONS,
        images=[1, 0, 1],
    )
