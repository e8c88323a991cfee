"""From a scanner's phase images to the complex motion that the inversion takes."""
