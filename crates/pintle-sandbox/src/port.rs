use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

/// A free TCP port on loopback, which no other sandbox takes while this value lives.
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the claim, since the TCP port must be left for its server to bind.
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> io::Result<Self> {
        // Below the range that the kernel gives to outgoing connections.
        let candidates =
            std::iter::repeat_with(|| SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(20_000..32_000))));
        let claim = |address| {
            let port = Self {
                address,
                _claim: UdpSocket::bind(address).ok()?,
            };
            TcpListener::bind(address).ok().map(|_| port)
        };
        candidates
            .take(1000)
            .find_map(claim)
            .ok_or_else(|| io::Error::other("no port is free on 127.0.0.1"))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }
}
