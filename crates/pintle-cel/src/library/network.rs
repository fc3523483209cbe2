//! IP addresses and ranges.

use std::fmt;
use std::net::IpAddr;

use crate::val::Opaque;
use crate::val::Val::{self, Bool, Int, Own, Str};
use crate::{Error, Libraries};

library! {
    /// The specification takes an IPv4-mapped address for the IPv4 address, if it is written in hexadecimal.
    SPECIFIED_ADDRESSES("IP addresses", needs Libraries::SPECIFICATION) |cx|;

    /// The address that the string spells.
    #[example = "ip('::ffff:a00:1') == ip('10.0.0.1')"]
    "ip(string) -> net.IP" {
        [Str(text)] if !text.contains('.') => {
            cx.own(Opaque::Ip(text.parse::<IpAddr>().map_err(|_| Error::NoSuchOverload)?.to_canonical()))
        },
    }
}

library! {
    /// IPv4 and IPv6. Zones, IPv4-mapped addresses and leading zeros in IPv4 are refused.
    NETWORK("IP addresses and ranges", needs Libraries::KUBERNETES) |cx|;

    /// The address that the string spells, or the address in a range as it was written.
    #[example = "cidr('10.1.2.3/8').ip() == ip('10.1.2.3')"]
    "ip(string) -> net.IP", "<net.CIDR>.ip() -> net.IP" {
        [Str(text)] => cx.own(Opaque::Ip(address(text)?)),
        [Own(Opaque::Cidr(range))] => cx.own(Opaque::Ip(range.address)),
    }

    /// Whether the string spells an address.
    #[example = "isIP('::1') && !isIP('10.0.0.256')"]
    "isIP(string) -> bool" {
        [Str(text)] => Bool(address(text).is_ok()),
    }

    /// Whether the address is spelled in its one canonical way.
    #[example = "ip.isCanonical('2001:db8::1') && !ip.isCanonical('2001:DB8::1')"]
    "ip.isCanonical(string) -> bool" {
        [Str(text)] => Bool(address(text)?.to_string() == text),
    }

    /// 4 or 6.
    #[example = "ip('::1').family() == 6"]
    "<net.IP>.family() -> int" {
        [Own(Opaque::Ip(ip))] => Int(if ip.is_ipv4() { 4 } else { 6 }),
    }

    /// Whether it is `0.0.0.0` or `::`.
    #[example = "ip('0.0.0.0').isUnspecified()"]
    "<net.IP>.isUnspecified() -> bool" {
        [Own(Opaque::Ip(ip))] => Bool(ip.is_unspecified()),
    }

    /// Whether it is in `127.0.0.0/8`, or is `::1`.
    #[example = "ip('127.0.0.2').isLoopback()"]
    "<net.IP>.isLoopback() -> bool" {
        [Own(Opaque::Ip(ip))] => Bool(ip.is_loopback()),
    }

    /// Whether it is in `224.0.0.0/24`, or is IPv6 multicast of link-local scope.
    #[example = "ip('ff02::1').isLinkLocalMulticast()"]
    "<net.IP>.isLinkLocalMulticast() -> bool" {
        [Own(Opaque::Ip(IpAddr::V4(ip)))] => Bool(matches!(ip.octets(), [224, 0, 0, _])),
        [Own(Opaque::Ip(IpAddr::V6(ip)))] => Bool(ip.segments()[0] & 0xff0f == 0xff02),
    }

    /// Whether it is in `169.254.0.0/16` or `fe80::/10`.
    #[example = "ip('fe80::1').isLinkLocalUnicast()"]
    "<net.IP>.isLinkLocalUnicast() -> bool" {
        [Own(Opaque::Ip(ip))] => Bool(is_link_local(*ip)),
    }

    /// Whether it is none of unspecified, loopback, multicast, link-local and broadcast. Private addresses count.
    #[example = "ip('10.0.0.1').isGlobalUnicast()"]
    "<net.IP>.isGlobalUnicast() -> bool" {
        [Own(&Opaque::Ip(ip))] => {
            let broadcast = ip == std::net::Ipv4Addr::BROADCAST;
            Bool(!(broadcast || ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local(ip)))
        },
    }

    /// The range that the string spells.
    #[example = "cidr('10.0.0.0/8') != cidr('10.0.0.0/16')"]
    "cidr(string) -> net.CIDR" {
        [text @ Str(_)] => cx.own(Opaque::Cidr(Cidr::of(text)?)),
    }

    /// Whether the string spells a range.
    #[example = "isCIDR('10.0.0.0/8') && !isCIDR('10.0.0.0/33')"]
    "isCIDR(string) -> bool" {
        [text @ Str(_)] => Bool(Cidr::of(text).is_ok()),
    }

    /// Whether the range has the address.
    #[example = "cidr('10.0.0.0/8').containsIP('10.1.2.3')"]
    "<net.CIDR>.containsIP(net.IP|string) -> bool" {
        [Own(Opaque::Cidr(range)), Own(Opaque::Ip(ip))] => Bool(range.contains(*ip)),
        [Own(Opaque::Cidr(range)), Str(text)] => Bool(range.contains(address(text)?)),
    }

    /// Whether the range has all of another.
    #[example = "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16')"]
    "<net.CIDR>.containsCIDR(net.CIDR|string) -> bool" {
        [Own(Opaque::Cidr(range)), other] => {
            let other = Cidr::of(other)?;
            Bool(range.length <= other.length && range.contains(other.address))
        },
    }

    /// The range with the bits after its prefix cleared.
    #[example = "cidr('10.1.2.3/8').masked() == cidr('10.0.0.0/8')"]
    "<net.CIDR>.masked() -> net.CIDR" {
        [Own(Opaque::Cidr(range))] => cx.own(Opaque::Cidr(range.masked())),
    }

    /// The number of bits in the prefix.
    #[example = "cidr('10.0.0.0/8').prefixLength() == 8"]
    "<net.CIDR>.prefixLength() -> int" {
        [Own(Opaque::Cidr(range))] => Int(range.length.into()),
    }

    /// The canonical spelling.
    #[example = "string(ip('2001:DB8:0::1')) == '2001:db8::1'"]
    "string(net.IP|net.CIDR) -> string" {
        [value @ Own(Opaque::Ip(_) | Opaque::Cidr(_))] => cx.string(value)?,
    }
}

fn address(text: &str) -> Result<IpAddr, Error> {
    Err(Error::Invalid(match text.parse::<IpAddr>() {
        Ok(ip) if ip.to_canonical() == ip => return Ok(ip),
        Ok(_) => format!("IPv4-mapped IPv6 address {text:?} is not allowed"),
        Err(_) if text.contains('%') => format!("IP address {text:?} with zone value is not allowed"),
        Err(cause) => format!("IP Address {text:?} parse error during conversion from string: {cause}"),
    }))
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Cidr {
    address: IpAddr,
    length: u32,
}

impl Cidr {
    fn of(value: Val<'_>) -> Result<Self, Error> {
        let bad = |cause: String| {
            Error::Invalid(format!(
                "network address parse error during conversion from string: {cause}"
            ))
        };
        let text = match value {
            Own(Opaque::Cidr(range)) => return Ok(*range),
            Str(text) => text,
            _ => return Err(Error::NoSuchOverload),
        };
        let (ip, digits) = text
            .rsplit_once('/')
            .ok_or_else(|| bad(format!("no '/' in {text:?}")))?;
        let address = address(ip).map_err(|cause| bad(cause.to_string()))?;
        let longest = if address.is_ipv4() { 32 } else { 128 };
        let length = digits
            .parse::<u32>()
            .ok()
            .filter(|length| *length <= longest && length.to_string() == digits);
        Ok(Self {
            address,
            length: length.ok_or_else(|| bad(format!("bad prefix length in {text:?}")))?,
        })
    }

    fn masked(self) -> Self {
        let address = match self.address {
            IpAddr::V4(ip) => IpAddr::V4((ip.to_bits() & !u32::MAX.unbounded_shr(self.length)).into()),
            IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() & !u128::MAX.unbounded_shr(self.length)).into()),
        };
        Self { address, ..self }
    }

    fn contains(self, address: IpAddr) -> bool {
        Self { address, ..self }.masked() == self.masked()
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.length)
    }
}
