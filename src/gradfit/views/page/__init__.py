"""The report and the playground: pages that request nothing from the network."""
