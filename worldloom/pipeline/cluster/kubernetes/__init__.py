"""Running a recipe as a Kubernetes job."""
