"""From settings to the noise, the meter and the guarantee that live and simulated runs share."""
