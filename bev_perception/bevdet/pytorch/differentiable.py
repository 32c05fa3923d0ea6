"""`lift_pool` and `align` with gradients, over a batch of frames. Maps are channels first."""

import torch
from torch import Tensor
from torch.nn import functional


def rays(matrices: Tensor, rows: int, columns: int) -> Tensor:
    """Apply the matrices' first three columns to every (column, row, 1): [..., row, column, :]."""
    spread = matrices[..., None, None, :, :]
    row = torch.arange(rows, device=matrices.device)
    column = torch.arange(columns, device=matrices.device)
    return spread[..., 0] * column[:, None] + spread[..., 1] * row[:, None, None] + spread[..., 2]


def lift_pool(
    depth_logits: Tensor,
    context: Tensor,
    cell_from_frustum: Tensor,
    frame_of_view: Tensor,
    frames: int,
    depths: Tensor,
    cells: tuple[int, int],
) -> Tensor:
    """Spread each view's context along its rays by the odds of each depth, and sum it in cells.

    The maps and the 3x4 matrices have a row for each view, and the result has one for each frame.
    """
    _, channels, rows, columns = context.shape
    cells_x, cells_y = cells
    cell_count = cells_x * cells_y

    # The points are [view, row, column, depth, xyz], in cells.
    from_camera = rays(cell_from_frustum, rows, columns)[..., None, :] * depths[:, None]
    points = from_camera + cell_from_frustum[:, None, None, None, :, 3]
    x, y, z = points.long().flatten(1, 3).unbind(2)
    inside = (x >= 0) & (x < cells_x) & (y >= 0) & (y < cells_y) & (z == 0)
    # Points outside add zero somewhere, which spares the wait that a mask would cost.
    index = (y * cells_x + x) % cell_count + cell_count * frame_of_view[:, None]

    weights = depth_logits.permute(0, 2, 3, 1).float().softmax(3)
    weights = weights * inside.view_as(weights)
    lifted = weights[..., None] * context.permute(0, 2, 3, 1)[..., None, :].float()
    empty = lifted.new_zeros(frames * cell_count, channels)
    pooled = empty.index_add(0, index.flatten(), lifted.flatten(0, 3))
    return pooled.view(frames, cells_y, cells_x, channels).permute(0, 3, 1, 2)


def align(saved: Tensor, saved_from_current: Tensor) -> Tensor:
    """Return each saved map as seen from the current pose, given a 2x3 map of cells for each."""
    height, width = saved.shape[2:]
    x, y = rays(saved_from_current, height, width).unbind(3)
    shares = torch.stack([x / (width - 1), y / (height - 1)], 3)
    return functional.grid_sample(saved.float(), shares * 2 - 1, align_corners=True)
