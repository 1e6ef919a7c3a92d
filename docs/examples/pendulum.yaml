# A pendulum that swings almost to the top, for about 20 periods. pendulum.py is the same as a class.
model:
  class_path: pinns.EquationPINN
  init_args:
    domain: {t: [0, 320]}
    variables: [angle]
    equations: ["angle'' = -sin(angle)"]
    conditions: {"t = 0": ["angle = 3", "angle' = 0"]}
