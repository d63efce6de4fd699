"""The module paths under which pickles of earlier releases name their classes."""
