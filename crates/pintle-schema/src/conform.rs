//! Objects as the API server passes them to a webhook.

use pintle_value::{Object, Value};

use crate::Type;

impl Type {
    /// The value without nulls and with quantities as strings, or `None` if the API server would refuse it for a wrong
    /// type or a missing field. Unknown fields are kept.
    pub fn conform(&self, value: &Value) -> Option<Value> {
        let fits = match (self, value) {
            (Self::List(_) | Self::Unknown, Value::Array(items)) => {
                let ty = self.item();
                let items = items.iter().filter(|item| !item.is_null());
                return items
                    .map(|item| ty.conform(item))
                    .collect::<Option<Vec<_>>>()
                    .map(Value::from);
            }
            (Self::Unknown | Self::Map(_) | Self::Struct(_) | Self::Resource, Value::Object(members)) => {
                return self.conform_members(members);
            }
            (Self::Quantity, Value::Int(_) | Value::Float(_)) => return Some(value.to_string().into()),
            (Self::Quantity, Value::String(text)) => text.parse::<pintle_value::quantity::Quantity>().is_ok(),
            (Self::Name | Self::IntOrString, Value::String(text)) => !text.contains(['*', '?']),
            (Self::Unknown, _)
            | (Self::Bool, Value::Bool(_))
            | (Self::Int | Self::Number | Self::IntOrString, Value::Int(_))
            | (Self::Number, Value::Float(_))
            | (Self::String, Value::String(_)) => true,
            _ => false,
        };
        if fits { Some(value.clone()) } else { None }
    }

    fn conform_members(&self, members: &Object) -> Option<Value> {
        let mut conformed = Object::new();
        for (key, member) in members.iter() {
            let member = match (self.field(key), member) {
                (Some(field), Value::Null) if field.is_nullable => Value::Null,
                (_, Value::Null) => continue,
                (field, _) => field.map_or(Self::Unknown, |field| field.ty).conform(member)?,
            };
            conformed.insert(key.clone(), member);
        }
        let is_whole = self.required_fields().iter().all(|name| conformed.contains_key(name));
        if is_whole { Some(conformed.into()) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use pintle_policy::matcher::ApiType;
    use pintle_value::json;

    use super::*;

    #[test]
    fn an_object_is_cleaned_or_refused_as_the_api_server_would() {
        let pod = Type::of(&ApiType::new("v1", "Pod", "pods", true));
        let with = |container: Value| json!({"metadata": {}, "spec": {"containers": [container]}});
        let written = json!({"name": "a", "image": "b", "env": null, "resources": {"limits": {"cpu": 1}}});
        let sent = json!({"name": "a", "image": "b", "resources": {"limits": {"cpu": "1"}}});
        assert_eq!(pod.conform(&with(written)), Some(with(sent)));
        assert_eq!(pod.conform(&with(json!({"name": "a"}))), None);
        assert_eq!(pod.conform(&with(json!({"name": "*", "image": "b"}))), None);
        assert_eq!(
            pod.conform(&with(json!({"name": "a", "image": "b", "tty": "true"}))),
            None
        );

        let role = Type::of(&ApiType::new("rbac.authorization.k8s.io/v1", "Role", "roles", true));
        let empty = json!({"metadata": {}, "rules": null});
        assert_eq!(role.conform(&empty), Some(empty));
    }
}
