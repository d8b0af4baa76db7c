def twice(dose):
    return dose and dose * 2


def name(country):
    return country
