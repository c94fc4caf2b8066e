"""What the scripts in tools/ share: installing programs, and running throwaway servers on loopback."""
