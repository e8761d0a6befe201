{{ .Files.Get "admission.yaml" }}
