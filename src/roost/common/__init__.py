"""What the submit side and the hosts both use. It ships to hosts: standard library only, Python 3.9."""
