"""The moving form: one hidden layer of local units whose knots are trained, marched in windows of time.

    psi(t, x) = sum_j w_j(t) relu(x - k_j(t))²,    q = psi_x,    v = chi - psi_t,    chi_x = source

So q is a broken line with its corners at the knots, and conservation holds by construction. The residual is the
Jin-Xin relaxation f(q) - v - epsilon a² q_x. It is close kin to free-knot splines and to moving finite elements.
"""
