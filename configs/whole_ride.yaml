# A train of four cars from the station to the brakes: a lift, a launch, banked turns and friction by load
model:
  class_path: pinns.TrackPINN
  init_args:
    track:
      x: "160*cos(1.9*pi*u)"
      y: "110*sin(1.9*pi*u)"
      z: "h*exp(-((u - 0.16)/0.075)**2) + 17*exp(-((u - 0.37)/0.05)**2) + 26*exp(-((u - 0.66)/0.06)**2)"
      roll_deg: "22*sin(pi*u)**2"
    constants: {h: 32}
    sections:
      - {kind: lift, start: 0, end: 140, speed: 3}
      - {kind: launch, start: 385, end: 455, force: 0.8, speed: 28}
      - {kind: brake, start: 720, end: 760, force: 0.6, speed: 5}
      - {kind: brake, start: 780, end: 840, force: 0.2, speed: 0}
    cars: 4
    car_spacing: 3
    mass: 6000
    drag_linear: 0
    drag_quadratic: 2
    friction: 0.02
    friction_model: load
    heartline: 1.1
    v0: 0
    t_end: 150
