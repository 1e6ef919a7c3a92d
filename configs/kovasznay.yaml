# Any equation: steady Navier-Stokes flow behind a grid, at Re = 40
model:
  class_path: pinns.EquationPINN
  init_args:
    domain: {x: [-0.5, 1], y: [-0.5, 1.5]}
    variables: [u, v, p]
    equations:
      - "u*u_x + v*u_y + p_x = (u_xx + u_yy)/Re"
      - "u*v_x + v*v_y + p_y = (v_xx + v_yy)/Re"
      - "u_x + v_y = 0"
    conditions:
      "x = -0.5": ["u = U", "v = V"]
      "x = 1": ["u = U", "v = V"]
      "y = -0.5": ["u = U", "v = V"]
      "y = 1.5": ["u = U", "v = V"]
      "x = 0, y = 0": ["p = 0"]
    constants: {Re: 40, k: "Re/2 - sqrt(Re**2/4 + 4*pi**2)"}
    functions: {U: "1 - exp(k*x)*cos(2*pi*y)", V: "k/(2*pi)*exp(k*x)*sin(2*pi*y)"}
    exact: {u: U, v: V, p: "(1 - exp(2*k*x))/2"}
    tolerance: 1.0e-6
