"""`lift_pool` and `align` with gradients, over a batch of frames. Maps are channels first."""

import torch
from torch import Tensor
from torch.nn import functional


def rays(from_frustum: Tensor, rows: int, columns: int) -> Tensor:
    """The matrices' first three columns applied to each (column, row, 1): [..., row, column, :]."""
    m = from_frustum[..., None, None, :, :]
    row, column = (torch.arange(count, device=m.device) for count in (rows, columns))
    return m[..., 0] * column[:, None] + m[..., 1] * row[:, None, None] + m[..., 2]


def lift_pool(
    depth_logits: Tensor,
    context: Tensor,
    cell_from_frustum: Tensor,
    frame_of_view: Tensor,
    frames: int,
    depths: Tensor,
    cells: tuple[int, int],
) -> Tensor:
    """The maps and the 3x4 matrices have a row for each view, and the result one for each frame."""
    _, channels, rows, columns = context.shape
    points = rays(cell_from_frustum, rows, columns)[..., None, :] * depths[:, None]
    x, y, z = (points + cell_from_frustum[:, None, None, None, :, 3]).long().flatten(1, 3).unbind(2)
    inside = (x >= 0) & (x < cells[0]) & (y >= 0) & (y < cells[1]) & (z == 0)
    # Points outside add zero somewhere, which spares the wait that a mask would cost.
    size = cells[0] * cells[1]
    index = (y * cells[0] + x) % size + size * frame_of_view[:, None]
    weights = depth_logits.permute(0, 2, 3, 1).float().softmax(3)
    weights = weights * inside.view_as(weights)
    lifted = weights[..., None] * context.permute(0, 2, 3, 1)[..., None, :].float()
    pooled = lifted.new_zeros(frames * size, channels).index_add(
        0, index.flatten(), lifted.flatten(0, 3)
    )
    return pooled.view(frames, cells[1], cells[0], channels).permute(0, 3, 1, 2)


def align(saved: Tensor, saved_from_current: Tensor) -> Tensor:
    height, width = saved.shape[2:]
    x, y = (rays(saved_from_current, height, width)).unbind(3)
    grid = torch.stack([x / (width - 1), y / (height - 1)], 3) * 2 - 1
    return functional.grid_sample(saved.float(), grid, align_corners=True)
