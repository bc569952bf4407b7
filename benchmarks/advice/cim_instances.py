"""Keeps the instances that an enumeration of a server's disks would give."""

from pywbem import CIMInstance, Uint32

disks = [CIMInstance("CIM_Disk", {f"Counter{k}": Uint32(n + k) for k in range(10)}) for n in range(15_000)]
print(sum(disk["Counter3"] for disk in disks))
