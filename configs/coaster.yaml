# A car on a track with three hills
model:
  class_path: pinns.TrackPINN
  init_args:
    track: {x: "100*u", z: "exp(-2*u) * (20 + 10*cos(5*pi*u + 0.6))"}
    mass: 500
    drag_linear: 3
    drag_quadratic: 4
    v0: 0.25
    t_end: 7
