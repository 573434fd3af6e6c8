"""What both packages need and users do not: argument checks, atomic files, stored formats, threads and progress.

This is the only part of `aggravation_env`, beyond its public names, that `aggravation_agents` may import.
"""
