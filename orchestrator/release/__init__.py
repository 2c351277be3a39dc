"""Making all the files of one version fit together."""
