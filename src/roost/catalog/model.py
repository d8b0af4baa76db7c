from roost.store.catalog import Replica

__all__ = ["Replica"]
