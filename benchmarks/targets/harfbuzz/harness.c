/* Load a font from memory, shape text in several scripts with it, and draw some of its glyphs. */
#include <hb-ot.h>
#include <hb.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_AXES = 4, MOST_GLYPHS = 8 };

/* These are Latin with a mark and a fraction, Arabic, and Devanagari. */
static const char *const texts[] = {"fi AVa\u0301 1\u20442", "\u0644\u0627\u0628\u064e",
                                    "\u0930\u094d\u0915\u093f"};

static void shape(hb_font_t *font, const char *text) {
  hb_buffer_t *buffer = hb_buffer_create();
  hb_buffer_add_utf8(buffer, text, -1, 0, -1);
  hb_buffer_guess_segment_properties(buffer);
  hb_shape(font, buffer, NULL, 0);
  hb_buffer_destroy(buffer);
}

static void inspect_glyph(hb_font_t *font, hb_codepoint_t glyph, hb_draw_funcs_t *pen) {
  hb_glyph_extents_t extents;
  char name[64];
  hb_font_get_glyph_extents(font, glyph, &extents);
  hb_font_get_glyph_v_advance(font, glyph);
  hb_font_get_glyph_name(font, glyph, name, sizeof name);
  hb_font_get_glyph_shape(font, glyph, pen, NULL);
  hb_ot_color_glyph_get_layers(hb_font_get_face(font), glyph, 0, NULL, NULL);
  hb_blob_destroy(hb_ot_color_glyph_reference_png(font, glyph));
}

static void inspect_face(hb_face_t *face) {
  char family[64];
  unsigned length = sizeof family;
  hb_ot_name_get_utf8(face, HB_OT_NAME_ID_FONT_FAMILY, HB_LANGUAGE_INVALID, &length, family);
  hb_set_t *characters = hb_set_create();
  hb_face_collect_unicodes(face, characters);
  hb_set_destroy(characters);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  hb_blob_t *blob =
      hb_blob_create((const char *)data, (unsigned)size, HB_MEMORY_MODE_READONLY, NULL, NULL);
  hb_face_t *face = hb_face_create(blob, 0);
  hb_font_t *font = hb_font_create(face);
  hb_draw_funcs_t *pen = hb_draw_funcs_create();
  /* A variable font is set halfway along each axis. The coordinates have 14 bits of fraction. */
  const int halfway[MOST_AXES] = {1 << 13, 1 << 13, 1 << 13, 1 << 13};
  unsigned axes = hb_ot_var_get_axis_count(face);
  hb_font_set_var_coords_normalized(font, halfway, axes < MOST_AXES ? axes : MOST_AXES);
  inspect_face(face);
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
    shape(font, texts[i]);
  for (unsigned glyph = 0; glyph < hb_face_get_glyph_count(face) && glyph < MOST_GLYPHS; glyph++)
    inspect_glyph(font, glyph, pen);
  hb_draw_funcs_destroy(pen);
  hb_font_destroy(font);
  hb_face_destroy(face);
  hb_blob_destroy(blob);
  return 0;
}
