# Depth from one photo, in the HDF5 files of NYU Depth.
root: nyu
split: {part: [0, 0.9], by: "{room}"}
fields:
  image:
    path: "{room}/{frame}.h5"
    key: rgb
    channels: first
    role: image
    transform: [{color_jitter: {brightness: 0.4, contrast: 0.4}}, {normalize: imagenet}, chw]
  depth:
    path: "{room}/{frame}.h5"
    key: depth
    # Depths must not be blended across an edge, and 0 means no reading.
    role: mask
    check: {range: [0, 10], min_nonzero: 0.1}
  warp: {matrix: image}
augment: [{random_scale: [1, 1.5]}, {rotate: 5}, {center_crop: [228, 304]}, hflip]
