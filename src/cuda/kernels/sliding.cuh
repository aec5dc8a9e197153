// Where a window's taps fall in a channels-last input. The host gives kAxes, axis(p, i) and image_pitch(p).
#pragma once

struct Corner {
  Index offset;   // of the window's first tap, which may lie outside the input
  int at[kAxes];  // the same as coordinates
};

// `position` counts windows in row-major order. Along the last axis it counts strips of kStrip windows.
template <int kStrip = 1>
TEMPRA_INLINE Corner corner_of(const Params& p, Index position) {
  Corner corner{};
  FOR_UNROLLED (int i = kAxes - 1; i >= 0; --i) {
    const Axis a = axis(p, i);
    const int strip = i == kAxes - 1 ? kStrip : 1, places = ceil_div(a.out, strip);
    corner.at[i] = int(modulo(position, places)) * strip * a.stride - a.pad;
    corner.offset += corner.at[i] * a.pitch;
    position = quotient(position, places);
  }
  corner.offset += position * image_pitch(p);
  return corner;
}

// Moves `offset` to a tap, counted in row-major order over the first kFirstAxes axes. Returns whether it is
// inside.
template <int kFirstAxes = kAxes>
TEMPRA_INLINE bool find_tap(const Params& p, const Corner& corner, u32 tap, Index& offset) {
  bool inside = true;
  offset = corner.offset;
  FOR_UNROLLED (int i = kFirstAxes - 1; i >= 0; --i) {
    const Axis a = axis(p, i);
    const int step = int(i == 0 ? tap : tap % a.taps) * a.dilation;
    inside &= u32(corner.at[i] + step) < u32(a.in);
    offset += step * a.pitch;
    tap /= a.taps;
  }
  return inside;
}
