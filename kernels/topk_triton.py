"""Cosine top-K in one pass over the bank. Similarities live only in registers.

A program takes one chunk of one bank. It packs each similarity with its row into an int64 key
whose order is the order we want, so that selecting is K rounds of `max`. A bank of several chunks
leaves K keys for each, and a second, tiny launch merges them.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

NO_KEY = tl.constexpr(-(2**63) + 1)
ROW_BITS = tl.constexpr(2**31 - 1)  # stored flipped, so that the lower row has the greater key
WARPS = 4


@triton.jit
def _ordered(bits: tl.tensor) -> tl.tensor:
    """Make the bits of floats sort as integers. It is its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@triton.jit
def _store_best(key: tl.tensor, similarity_ptr: tl.tensor, index_ptr: tl.tensor) -> None:
    similarity = _ordered((key >> 32).to(tl.int32)).to(tl.float32, bitcast=True)
    tl.store(similarity_ptr, tl.where(key == NO_KEY, float("-inf"), similarity))
    tl.store(index_ptr, tl.where(key == NO_KEY, -1, (key & ROW_BITS) ^ ROW_BITS))


@triton.jit
def scan_kernel(
    query_ptr: tl.tensor,
    bank_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    slots_ptr: tl.tensor,
    keys_ptr: tl.tensor,
    similarity_ptr: tl.tensor,
    index_ptr: tl.tensor,
    n_rows: tl.tensor,
    slot_stride: tl.tensor,
    row_stride: tl.tensor,
    D: tl.constexpr,
    K: tl.constexpr,
    CHUNKS: tl.constexpr,
    TILES: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_COLUMNS: tl.constexpr,
    HAS_SLOTS: tl.constexpr,
    UNIT_ROWS: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)  # int32 offsets wrap at stream 2,048 of a full bank
    stream = program // CHUNKS
    first_row = (program % CHUNKS).to(tl.int32) * (TILES * TILE_ROWS)
    length = tl.maximum(tl.minimum(tl.load(lengths_ptr + stream), n_rows), 0).to(tl.int32)
    slot = tl.load(slots_ptr + stream).to(tl.int64) if HAS_SLOTS else stream
    query_ptr += stream * D
    bank_ptr += slot * slot_stride

    query_square = 0.0
    for start in range(0, D, TILE_COLUMNS):
        columns = start + tl.arange(0, TILE_COLUMNS)
        query = tl.load(query_ptr + columns, columns < D, 0.0).to(tl.float32)
        query_square += tl.sum(query * query)

    tiles = tl.arange(0, TILES)[:, None]
    similarity = tl.zeros((TILES, TILE_ROWS), tl.float32)
    tile = 0
    while (tile < TILES) & (first_row + tile * TILE_ROWS < length):
        rows = first_row + tile * TILE_ROWS + tl.arange(0, TILE_ROWS)
        row_ptrs = bank_ptr + rows.to(tl.int64)[:, None] * row_stride
        dot = tl.zeros((TILE_ROWS,), tl.float32)
        square = tl.zeros((TILE_ROWS,), tl.float32)
        for start in range(0, D, TILE_COLUMNS):
            columns = start + tl.arange(0, TILE_COLUMNS)
            query = tl.load(query_ptr + columns, columns < D, 0.0).to(tl.float32)
            inside = (rows < length)[:, None] & (columns < D)[None, :]
            values = tl.load(row_ptrs + columns[None, :], inside, 0.0).to(tl.float32)
            dot += tl.sum(values * query[None, :], 1)
            if not UNIT_ROWS:
                square += tl.sum(values * values, 1)
        if not UNIT_ROWS:
            dot /= tl.maximum(tl.sqrt(square), 1e-30)
        similarity = tl.where(tiles == tile, dot[None, :], similarity)
        tile += 1

    similarity /= tl.maximum(tl.sqrt(query_square), 1e-30)
    # -0.0 and 0.0 are a tie, but their bits differ.
    bits = tl.where(similarity == 0, 0, similarity.to(tl.int32, bitcast=True))
    chunk_rows = first_row + tiles * TILE_ROWS + tl.arange(0, TILE_ROWS)[None, :]
    keys = (_ordered(bits).to(tl.int64) << 32) | (chunk_rows ^ ROW_BITS).to(tl.int64)
    keys = tl.where(chunk_rows < length, keys, NO_KEY)
    for place in range(K):
        best = tl.max(keys)
        keys = tl.where(keys == best, NO_KEY, keys)
        if CHUNKS == 1:
            _store_best(best, similarity_ptr + stream * K + place, index_ptr + stream * K + place)
        else:
            tl.store(keys_ptr + program * K + place, best)


@triton.jit
def merge_kernel(
    keys_ptr: tl.tensor,
    similarity_ptr: tl.tensor,
    index_ptr: tl.tensor,
    K: tl.constexpr,
    N_KEYS: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    stream = tl.program_id(0).to(tl.int64)
    places = tl.arange(0, PADDED)
    keys = tl.load(keys_ptr + stream * N_KEYS + places, places < N_KEYS, NO_KEY)
    for place in range(K):
        best = tl.max(keys)
        keys = tl.where(keys == best, NO_KEY, keys)
        _store_best(best, similarity_ptr + stream * K + place, index_ptr + stream * K + place)


def launch_settings(batch: int, n_rows: int, width: int) -> dict[str, int]:
    """A static table, because autotuning breaks graph capture.

    A tile is 32 rows by 256 columns, the most that four warps hold without spilling. Chunks shrink
    until about a thousand programs fill the card, but a short bank is never worth a second launch.
    """
    all_tiles = triton.cdiv(n_rows, 32)
    tiles = all_tiles if all_tiles <= 4 else min(all_tiles, 16, max(1, batch * all_tiles // 1024))
    tiles = triton.next_power_of_2(max(tiles, triton.cdiv(all_tiles, 256)))
    return {
        "CHUNKS": triton.cdiv(all_tiles, tiles),
        "TILES": tiles,
        "TILE_ROWS": 32,
        "TILE_COLUMNS": min(256, triton.next_power_of_2(width)),
    }


def cosine_topk(
    query: Tensor, bank: Tensor, lengths: Tensor, k: int, slots: Tensor | None, unit_rows: bool
) -> tuple[Tensor, Tensor]:
    batch, width = query.shape
    bank = bank if bank.stride(2) == 1 else bank.contiguous()
    settings = launch_settings(batch, bank.shape[1], width)
    chunks = settings["CHUNKS"]
    similarity = query.new_empty((batch, k), dtype=torch.float32)
    index = query.new_empty((batch, k), dtype=torch.int64)
    keys = index if chunks == 1 else index.new_empty((batch, chunks * k))
    with torch.cuda.device_of(query):
        scan_kernel[(batch * chunks,)](
            query.contiguous(),
            bank,
            lengths.contiguous(),
            lengths if slots is None else slots.contiguous(),
            keys,
            similarity,
            index,
            bank.shape[1],
            bank.stride(0),
            bank.stride(1),
            D=width,
            K=k,
            HAS_SLOTS=slots is not None,
            UNIT_ROWS=unit_rows,
            num_warps=WARPS,
            enable_fp_fusion=True,
            **settings,
        )
        if chunks > 1:
            padded = triton.next_power_of_2(chunks * k)
            merge_kernel[(batch,)](keys, similarity, index, k, chunks * k, padded, num_warps=WARPS)
    return similarity, index
