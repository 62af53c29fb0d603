"""Person detection, pose estimation, human parsing and body fitting.

Body coordinates are centimeters from the midpoint of the shoulder joints, with y down the spine, at the scale of an
average adult. Left-right pairs are ordered by x, whichever way the person faces.
"""
