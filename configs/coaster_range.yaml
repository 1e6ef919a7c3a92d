# The coaster for every drag and start speed in a range
model:
  class_path: pinns.TrackPINN
  init_args:
    track: {x: "100*u", z: "exp(-2*u) * (20 + 10*cos(5*pi*u + 0.6))"}
    t_end: 7
    ranges: {drag_quadratic: [2, 5], v0: [0.25, 2]}
