"""Interactive view planning: steer a camera to find where an image was taken."""
