# A network for the coaster's |dr/du| and T_z
model:
  class_path: pinns.TrackSurrogate
  init_args:
    track: {x: "100*u", z: "exp(-2*u) * (20 + 10*cos(5*pi*u + 0.6))"}
