"""Parsers and taggers that take words only, as plain `nn.Module`s."""
