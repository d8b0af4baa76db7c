"""What runs on the hosts. It ships as a zipapp: standard library only, Python 3.9."""
