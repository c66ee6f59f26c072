// The CUDA kernels. The plain forms that they name are in visctx/backend/plain.py.
//
// Each thread computes its own outputs, with no shared memory and no barrier, so the tests can run
// the same source thread by thread on a CPU. All arrays are C-contiguous. `kernel_source` defines
// SIDE, the side of a patch, RUN and WARP.

#define KERNEL extern "C" __global__ void
#define THIS_THREAD                                                    \
  long long index = blockIdx.x * (long long)blockDim.x + threadIdx.x; \
  if (index >= threads) return

// Removes the fastest-changing coordinate from a flat index, and returns it.
__device__ inline int unravel(long long &index, int length) {
  // Division in 64 bits is many times slower, and seldom needed.
  long long rest = index >> 32 ? index / length : (unsigned)index / (unsigned)length;
  int coordinate = index - rest * length;
  index = rest;
  return coordinate;
}

// Loads COUNT floats, four at a time, from an address that is a multiple of 16 bytes.
template <int COUNT> __device__ inline void load(float (&values)[COUNT], const float *from) {
#pragma unroll
  for (int k = 0; k < COUNT; k += 4) {
    float4 four = *(const float4 *)(from + k);
    values[k] = four.x, values[k + 1] = four.y, values[k + 2] = four.z, values[k + 3] = four.w;
  }
}

// Reflects an index that lies at most two places outside, without repeating the edge.
__device__ inline int mirror(int index, int length) {
  index = abs(index);
  return index < length ? index : min(abs(2 * length - 2 - index), length - 1);
}

// The 5 x 5 binomial blur at one pixel.
__device__ inline float blurred(const float *plane, int height, int width, int y, int x) {
  const float taps[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};
  float total = 0;
  for (int dy = 0; dy < 5; ++dy) {
    const float *row = plane + (long long)mirror(y + dy - 2, height) * width;
    float across = 0;
    for (int dx = 0; dx < 5; ++dx) across += taps[dx] * row[mirror(x + dx - 2, width)];
    total += taps[dy] * across;
  }
  return total;
}

// Plain form: `opponent_colours`.
// One thread converts one pixel. `planes` is (images, 3, pixels): red-green, blue-yellow and
// intensity.
KERNEL opponent_colours(long long threads, const unsigned char *rgb, int pixels, float *planes) {
  THIS_THREAD;
  float r = rgb[3 * index], g = rgb[3 * index + 1], b = rgb[3 * index + 2], total = r + g + b;
  float gain = total >= 77 ? 255 / total : 0;  // hue is meaningless in the dark
  float yellow = fmaxf(r + g - 2 * b - 2 * fabsf(r - g), 0);
  int pixel = unravel(index, pixels);
  float *out = planes + 3 * index * pixels + pixel;
  out[0] = gain * (fmaxf(r - (g + b) / 2, 0) - fmaxf(g - (r + b) / 2, 0));
  out[pixels] = gain * (fmaxf(b - (r + g) / 2, 0) - yellow);
  out[2LL * pixels] = total / 3;
}

// Plain form: `Backend.blur`.
// One thread blurs one output pixel, so the pixels that `step` drops are never computed.
KERNEL blur(long long threads, const float *planes, int height, int width, int step, float *out) {
  THIS_THREAD;
  out += index;
  int x = unravel(index, (width + step - 1) / step), y = unravel(index, (height + step - 1) / step);
  *out = blurred(planes + index * height * width, height, width, step * y, step * x);
}

// Plain form: `Backend.oriented_energy`, after its high-pass step.
// One thread applies the four 9 x 9 complex filters at one pixel, skipping taps outside the image.
// `taps` is (4 angles, along y or x, 9, real or imaginary).
KERNEL oriented_energy(long long threads, const float *high_pass, int height, int width,
                       const float *taps, float *maps) {
  THIS_THREAD;
  int x = unravel(index, width), y = unravel(index, height);
  const float *plane = high_pass + index * height * width;
  float re[4] = {0}, im[4] = {0};
#pragma unroll
  for (int dy = -4; dy <= 4; ++dy) {
    bool inside = y + dy >= 0 && y + dy < height;  // a branch would load the taps for each row
    const float *row = plane + (long long)(y + dy) * width + x;
    float values[9];  // each is loaded once for all angles
#pragma unroll
    for (int dx = -4; dx <= 4; ++dx)
      values[dx + 4] = inside && x + dx >= 0 && x + dx < width ? row[dx] : 0;
#pragma unroll
    for (int angle = 0; angle < 4; ++angle) {
      const float *down = taps + 36 * angle + 2 * (dy + 4), *across = taps + 36 * angle + 18;
      float row_re = 0, row_im = 0;
#pragma unroll
      for (int k = 0; k < 9; ++k) {
        row_re += values[k] * across[2 * k];
        row_im += values[k] * across[2 * k + 1];
      }
      re[angle] += row_re * down[0] - row_im * down[1];
      im[angle] += row_re * down[1] + row_im * down[0];
    }
  }
#pragma unroll
  for (int k = 0; k < 4; ++k)
    maps[((4 * index + k) * height + y) * width + x] = sqrtf(re[k] * re[k] + im[k] * im[k]);
}

// The sum of a window, from an integral image. That image overflows at 32 bits, but the sum is exact
// all the same, because it fits in 32 bits and the overflows cancel.
__device__ inline float window_sum(const unsigned *centre, int radius, int width) {
  const unsigned *top = centre - (radius + 1) * width, *bottom = centre + radius * width;
  return (float)(bottom[radius] - bottom[-radius - 1] - top[radius] + top[-radius - 1]);
}

// Plain form: the maximum of `Backend.normalised_correlation` over the two scales of one band.
// One thread applies the four filters of both scales at one pixel, in the folded form that
// visctx/backend/folding.py explains. `sums` and `squares` are integral images of the grey levels
// and their squares. The pointers from `counts` to `radii` are the band's part of a FoldedBank.
KERNEL correlate_band(long long threads, const unsigned char *grey, const unsigned *sums,
                      const unsigned *squares, int height, int width, const int *offsets,
                      const int *counts, const float *weights, const float *outside,
                      const int *radii, float *maps) {
  THIS_THREAD;
  long long at = index;
  int x = unravel(index, width), y = unravel(index, height);
  int room = min(min(x, y) - 1, min(width - x, height - y) - 1);  // the largest radius that fits
  int points = max(radii[0] <= room ? counts[0] : 0, radii[1] <= room ? counts[1] : 0);
  float folded[2][4] = {{0}}, best[4] = {0};
  for (int point = 0; point < points; ++point) {
    int a = offsets[2 * point], b = offsets[2 * point + 1];
    int falling = grey[at + a * width + b] + grey[at - a * width - b];
    int rising = grey[at + a * width - b] + grey[at - a * width + b];
    int steep_falling = grey[at + b * width + a] + grey[at - b * width - a];
    int steep_rising = grey[at + b * width - a] + grey[at - b * width + a];
    int shallow = falling + rising, steep = steep_falling + steep_rising;
    float total = shallow + steep, axial = shallow - steep;
    float folds[4] = {total, axial, total, (float)(falling - rising + steep_falling - steep_rising)};
    float own[8];
    load(own, weights + 8 * point);
#pragma unroll
    for (int k = 0; k < 8; ++k) folded[k / 4][k % 4] += own[k] * folds[k % 4];
  }
#pragma unroll
  for (int scale = 0; scale < 2; ++scale) {
    if (radii[scale] > room) continue;
    const float *own = folded[scale];
    float total = window_sum(sums + at, radii[scale], width);
    float gain = 1 / sqrtf(fmaxf(window_sum(squares + at, radii[scale], width), 1));
    float responses[4] = {own[0] + own[1], own[2] + own[3], own[0] - own[1], own[2] - own[3]};
    for (int k = 0; k < 4; ++k)
      best[k] = fmaxf(best[k], gain * fabsf(responses[k] + total * outside[4 * scale + k]));
  }
  for (int k = 0; k < 4; ++k) maps[((4 * index + k) * height + y) * width + x] = best[k];
}

// Plain form: `Backend.max_pool`.
// One thread scans the square of one cell.
KERNEL max_pool(long long threads, const float *maps, int height, int width, int stride,
                float *cells) {
  THIS_THREAD;
  cells += index;
  int left = stride * unravel(index, (width + stride - 1) / stride);
  int top = stride * unravel(index, (height + stride - 1) / stride);
  float best = 0;
  for (int y = top; y < min(top + 2 * stride, height); ++y)
    for (int x = left; x < min(left + 2 * stride, width); ++x)
      best = fmaxf(best, maps[(index * height + y) * width + x]);
  *cells = best;
}

// Plain form: `Backend.min_distances`, for one band and one patch size.
// One thread ranks RUN adjacent cells of a row for one patch by |Z|^2 - 2 Z.P, which takes one
// multiply-add per term. It measures the best again directly, so that cancellation can at
// most pick the wrong one of a near tie, and lowers the patch's entry in `least` atomically.
//
// The threads of a warp share their cells. All warps that run together share one group of WARP
// patches, which so stays in the first-level cache. `patches` is (groups, 4, SIDE, SIDE, WARP), and
// `padded` is the band with SIDE - 1 more rows, and `pitch` columns, a multiple of 4.
KERNEL min_distance(long long threads, const float *padded, int images, int rows, int columns,
                    int pitch, const float *patches, int count, int *least) {
  THIS_THREAD;
  int lane = unravel(index, WARP), left = RUN * unravel(index, (columns + RUN - 1) / RUN);
  int top = unravel(index, rows), image = unravel(index, images), patch = index * WARP + lane;
  if (patch >= count) return;
  long long plane = (long long)(rows + SIDE - 1) * pitch;
  padded += 4 * image * plane + (long long)top * pitch + left;
  patches += index * 4 * SIDE * SIDE * WARP + lane;

  float products[RUN] = {0}, squares[RUN + SIDE - 1] = {0};
  for (int line = 0; line < 4 * SIDE; ++line) {  // each row of each channel
    float cells[RUN + (SIDE + 3) / 4 * 4];
    load(cells, padded + line / SIDE * plane + line % SIDE * pitch);
#pragma unroll
    for (int x = 0; x < RUN + SIDE - 1; ++x) squares[x] += cells[x] * cells[x];
#pragma unroll
    for (int x = 0; x < SIDE; ++x) {
      float value = patches[(line * SIDE + x) * WARP];
#pragma unroll
      for (int k = 0; k < RUN; ++k) products[k] += cells[x + k] * value;
    }
  }
  int nearest = 0;
  float lowest = 0;
#pragma unroll
  for (int k = 0; k < RUN; ++k) {
    float rank = -2 * products[k];
#pragma unroll
    for (int x = 0; x < SIDE; ++x) rank += squares[k + x];
    if (k == 0 || (left + k < columns && rank < lowest)) nearest = k, lowest = rank;
  }

  float distance = 0;
  for (int line = 0; line < 4 * SIDE; ++line) {
    const float *row = padded + line / SIDE * plane + line % SIDE * pitch + nearest;
#pragma unroll
    for (int x = 0; x < SIDE; ++x) {
      float difference = row[x] - patches[(line * SIDE + x) * WARP];
      distance += difference * difference;
    }
  }
  // Non-negative floats have the same order as their bit patterns, so an integer minimum serves.
  atomicMin(least + (long long)image * count + patch, __float_as_int(distance));
}
