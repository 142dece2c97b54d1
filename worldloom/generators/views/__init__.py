"""Interactive view planning: steer a camera to find where a picture was taken."""
