/* Gist from the C sources of JeVois: grid means of its colour, intensity and orientation maps. */
#include <jevoisbase/Components/Saliency/env_c_math_ops.h>
#include <jevoisbase/Components/Saliency/env_channel.h>
#include <jevoisbase/Components/Saliency/env_image_ops.h>
#include <jevoisbase/Components/Saliency/env_params.h>
#include <jevoisbase/Components/Saliency/env_pyr.h>

static int append_means(const char *channel, env_size_t fine, env_size_t coarse,
                        struct env_image *map, const struct env_image *centre,
                        const struct env_image *surround, void *cursor) {
  unsigned char **next = cursor;
  env_grid_average(map, *next, 4, 4, 4);
  *next += 16;
  return 0;
}

/* Returns the number of values written. */
int gist(const struct env_rgb_pixel *rgb, int side, unsigned char *values) {
  unsigned char *next = values;
  struct env_params settings;
  struct env_math integers;
  env_params_set_defaults(&settings);
  settings.submapPreProc = append_means;
  settings.user_data_preproc = &next;
  env_init_integer_math(&integers, &settings);

  struct env_dims size = {side, side};
  struct env_image grey, maps[3] = {0};
  struct env_pyr pyramid;
  env_img_init(&grey, size);
  env_pyr_init(&pyramid, env_max_pyr_depth(&settings));
  env_c_luminance_from_byte(rgb, side * side, integers.nbits, env_img_pixelsw(&grey));
  env_pyr_build_lowpass_5(&grey, settings.cs_lev_min, &integers, &pyramid);
  env_chan_color("color", &settings, &integers, rgb, size, 0, 0, maps);
  env_chan_intensity("intensity", &settings, &integers, size, &pyramid, 1, 0, 0, maps + 1);
  env_chan_orientation("orientation", &settings, &integers, &grey, 0, 0, maps + 2);

  for (int k = 0; k < 3; ++k) env_img_make_empty(maps + k);
  env_img_make_empty(&grey);
  env_pyr_make_empty(&pyramid);
  return next - values;
}
