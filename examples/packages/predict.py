import mpmath


def errors(power, primes):
    return {"gauss": round(mpmath.li(10**power)) - primes, "riemann": round(mpmath.riemannr(10**power)) - primes}
