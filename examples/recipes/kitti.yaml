# Detection in lidar. Labels are rows of `x y z dx dy dz heading class`, in the lidar's frame.
root: kitti
fields:
  points:
    path: "velodyne/{frame}.bin"
    format: raw
    dtype: float32
    columns: 4
    role: points
    check: {range: {"0..2": [-200, 200], "3": [0, 1]}}
  boxes:
    path: "labels/{frame}.txt"
    format: table
    dtype: float32
    columns: 8
    names: [Car, Pedestrian, Cyclist]
    role: boxes3d
    collate: pad
augment:
  - flip_y
  - rotate_z: 45
  - scale_3d: [0.95, 1.05]
  - crop_range: [0, -40, -3, 70.4, 40, 1]
  - sample_points: 4096
