"""Making all the files of one version fit together, and checking files before they are published."""
