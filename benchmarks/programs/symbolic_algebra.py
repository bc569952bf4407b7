"""Integrates, expands and simplifies with SymPy, which recurses deeply."""

import sympy

x, y = sympy.symbols("x y")
for power in range(1, 5):
    sympy.simplify(sympy.integrate(x**power * sympy.exp(x) * sympy.sin(x), x))
    sympy.factor(sympy.expand((x + y + power) ** 9 - 1))
    sympy.series(sympy.tan(x) ** power, x, 0, 8)
