oarlock_layer(core LINKS Threads::Threads)
oarlock_layer(device USES core)
oarlock_layer(sparse USES device LINKS oarlock_dep_hwy oarlock_dep_amd oarlock_dep_metis)

# Workloads use the layers above, never one another.
oarlock_layer(optimize USES sparse LINKS oarlock_dep_hwy oarlock_dep_sleef oarlock_dep_zlib)
