"""Readers that turn files and hub data sets into tables of text."""
