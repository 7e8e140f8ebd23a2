# Driving: three cameras, the front one's past, and two sweeps that driving.py merges by their poses.
root: driving
weights: {balance: town}
fields:
  cameras:
    paths:
      - "{town}/{route}/front/{frame}.jpg"
      - "{town}/{route}/left/{frame}.jpg"
      - "{town}/{route}/right/{frame}.jpg"
    role: image
    transform: &colors [{color_jitter: {brightness: 0.3}}, {normalize: imagenet}, chw]
  past:
    paths: ["{town}/{route}/front/{frame-2}.jpg", "{town}/{route}/front/{frame-1}.jpg"]
    role: image
    transform: *colors
  sweep: {path: "{town}/{route}/lidar/{frame}.laz", role: points, collate: concat}
  last_sweep: {path: "{town}/{route}/lidar/{frame-1}.laz", role: points, collate: concat}
  poses:
    paths: ["{town}/{route}/state/{frame}.json", "{town}/{route}/state/{frame-1}.json"]
    format: json
    key: pose
    # driving.py turns them itself, by the matrix.
    role: none
  speed: {path: "{town}/{route}/state/{frame}.json", format: json, key: speed, dtype: float32}
  turn: {matrix: sweep}
  town: {class: "{town}"}
augment: [{random_resized_crop: {size: [96, 160], scale: [0.8, 1], ratio: [1.6, 1.7]}}, {rotate_z: 10}]
