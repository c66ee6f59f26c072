// The CUDA kernels. The plain forms that they name are in visctx/backend/plain.py.
//
// Each thread computes its own outputs, with no shared memory and no barrier, so the tests can run
// the same source thread by thread on a CPU. All arrays are C-contiguous. `kernel_source` defines
// SIDE, the side of a patch, and RUN.

#define KERNEL extern "C" __global__ void
#define THIS_THREAD                                                    \
  long long index = blockIdx.x * (long long)blockDim.x + threadIdx.x; \
  if (index >= threads) return

// Removes the fastest-changing coordinate from a flat index, and returns it.
__device__ inline int unravel(long long &index, int length) {
  int coordinate = index % length;
  index /= length;
  return coordinate;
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
  float gain = total >= 77 ? 255 / total : 0;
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
  for (int angle = 0; angle < 4; ++angle) {
    const float *down = taps + 36 * angle + 8, *across = down + 18;  // the two centre taps
    float re = 0, im = 0;
    for (int dy = max(-4, -y); dy <= min(4, height - 1 - y); ++dy) {
      float row_re = 0, row_im = 0;
      for (int dx = max(-4, -x); dx <= min(4, width - 1 - x); ++dx) {
        float value = plane[(long long)(y + dy) * width + x + dx];
        row_re += value * across[2 * dx];
        row_im += value * across[2 * dx + 1];
      }
      re += row_re * down[2 * dy] - row_im * down[2 * dy + 1];
      im += row_re * down[2 * dy + 1] + row_im * down[2 * dy];
    }
    maps[((4 * index + angle) * height + y) * width + x] = sqrtf(re * re + im * im);
  }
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
  float best[4] = {0, 0, 0, 0};
  for (int scale = 0; scale < 2; ++scale) {
    int radius = radii[scale];
    if (min(x, y) <= radius || x >= width - radius || y >= height - radius) continue;
    float folded[4] = {0, 0, 0, 0};
    for (int point = 0; point < counts[scale]; ++point) {
      int a = offsets[2 * point], b = offsets[2 * point + 1];
      int falling = grey[at + a * width + b] + grey[at - a * width - b];
      int rising = grey[at + a * width - b] + grey[at - a * width + b];
      int steep_falling = grey[at + b * width + a] + grey[at - b * width - a];
      int steep_rising = grey[at + b * width - a] + grey[at - b * width + a];
      float shallow = falling + rising, steep = steep_falling + steep_rising;
      const float *weight = weights + 8 * point + 4 * scale;
      folded[0] += weight[0] * (shallow + steep);
      folded[1] += weight[1] * (shallow - steep);
      folded[2] += weight[2] * (shallow + steep);
      folded[3] += weight[3] * (falling - rising + steep_falling - steep_rising);
    }
    float total = window_sum(sums + at, radius, width);
    float gain = 1 / sqrtf(fmaxf(window_sum(squares + at, radius, width), 1));
    float responses[4] = {folded[0] + folded[1], folded[2] + folded[3], folded[0] - folded[1],
                          folded[2] - folded[3]};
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
// One thread matches one patch at RUN adjacent cells of a row, and lowers the patch's entry in
// `least` atomically. It sums squared differences directly, so there is no cancellation error to
// correct. The threads of a warp share their cells and read consecutive patches from `patches`,
// which is (4, SIDE, SIDE, count). `padded` is the band with SIDE - 1 more rows, and `pitch` columns.
KERNEL min_distance(long long threads, const float *padded, int rows, int columns, int pitch,
                    const float *patches, int count, int *least) {
  THIS_THREAD;
  int patch = unravel(index, count), left = RUN * unravel(index, (columns + RUN - 1) / RUN);
  int top = unravel(index, rows);
  float distance[RUN] = {0};
  for (int channel = 0; channel < 4; ++channel) {
    for (int y = 0; y < SIDE; ++y) {
      const float *row = padded + ((4 * index + channel) * (rows + SIDE - 1) + top + y) * pitch + left;
      const float *values = patches + (long long)(channel * SIDE + y) * SIDE * count + patch;
      float cells[RUN + SIDE - 1];
#pragma unroll
      for (int x = 0; x < RUN + SIDE - 1; ++x) cells[x] = row[x];
#pragma unroll
      for (int x = 0; x < SIDE; ++x) {
        float value = values[x * count];
#pragma unroll
        for (int k = 0; k < RUN; ++k) distance[k] += (cells[x + k] - value) * (cells[x + k] - value);
      }
    }
  }
  float best = distance[0];
#pragma unroll
  for (int k = 1; k < RUN; ++k) best = left + k < columns ? fminf(best, distance[k]) : best;
  // Non-negative floats have the same order as their bit patterns, so an integer minimum serves.
  atomicMin(least + index * count + patch, __float_as_int(best));
}
