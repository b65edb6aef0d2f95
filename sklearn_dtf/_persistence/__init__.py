"""Fitted state as plain values, and loading what earlier releases saved."""
