"""The models under attack, behind one protocol."""
